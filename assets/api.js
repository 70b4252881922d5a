// All of the page's traffic with the server, and all that it knows of Dash's private protocol.
// The scripts are joined in alphabetical order, so this comes first. docs/development.md gives the reasons.
(() => {
  "use strict";

  const RETRY_MS = 1000;
  const SILENCE_MS = 60000;
  const POLL_SILENCE_MS = 30000;
  const UPLOAD_LENGTH = 100000; // A longer request may hold a file, which takes as long as it needs.
  const contactListeners = new Set();
  let failing = 0;
  const plainFetch = window.fetch.bind(window);
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const prefix = () => JSON.parse(document.getElementById("_dash-config").textContent).requests_pathname_prefix;

  /** One try, or null if the server was not reached. Only silence times out: a large reply may take its time. */
  async function attempt(url, init, silenceMs) {
    const silence = new AbortController();
    const timer = silenceMs && setTimeout(() => silence.abort(), silenceMs);
    try {
      const response = await plainFetch(url, { ...init, signal: silence.signal }).finally(() => clearTimeout(timer));
      const { ok, status, headers } = response;
      // Above 500 is a proxy, or the server itself, saying "not now".
      return status > 500 ? null : { ok, status, headers, text: await response.text() };
    } catch {
      return null;
    }
  }

  /**
   * The page's one retry loop. Resolves to { ok, status, headers, text }, or to null once `wanted()` is false.
   * `onOffline` hears true at the first failure, and false when the outage is over for this request.
   */
  async function persist(url, init, { wanted = () => true, onOffline = () => {}, silenceMs = SILENCE_MS } = {}) {
    let offline = false;
    let reply = null;
    const setOffline = (now) => {
      failing += now ? 1 : -1;
      offline = now;
      onOffline(now);
      for (const listener of contactListeners) listener();
    };
    while (wanted() && !(reply = await attempt(url, init, silenceMs))) {
      if (!offline) setOffline(true);
      await sleep(RETRY_MS);
    }
    if (offline) setOffline(false);
    return wanted() ? reply : null;
  }

  /** The JSON answer of a route under api/, { refused: text }, or null once it is not wanted. */
  async function post(path, body, options) {
    const init = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const reply = await persist(`${prefix()}api/${path}`, init, options);
    return reply && (reply.ok ? JSON.parse(reply.text) : { refused: reply.text });
  }

  // Plotly takes longer to load than all the rest of the page. dcc.Graph waits for a promise in its place.
  let plotlyLoaded;
  window.Plotly = new Promise((resolve) => (plotlyLoaded = resolve));

  function loadPlotly() {
    const script = Object.assign(document.createElement("script"), { src: document.getElementById("plotly-source").src });
    script.onload = () => plotlyLoaded(window.Plotly);
    script.onerror = () => setTimeout(loadPlotly, RETRY_MS);
    document.head.append(script);
  }

  // The first screen can be worked without its charts, so they wait for the design, if the page has one.
  document.addEventListener("DOMContentLoaded", async () => {
    if (window.hivdash) await new Promise((resolve) => window.hivdash.on("design", resolve));
    loadPlotly();
  });

  const network = {
    prefix,
    sleep,
    post,
    /** Whether any request is waiting for the server to come back. */
    offline: () => failing > 0,
    /** Hear when that may have changed. Returns a function that stops listening. */
    onContact(listener) {
      contactListeners.add(listener);
      return () => contactListeners.delete(listener);
    },
    /** Stop a job, or erase what it left on the server. */
    discardJob: (job) => persist(`${prefix()}jobs/${job}`, { method: "DELETE", keepalive: true }),
    /** Set by jobs.js: ({ id, isPoll, send }) => the reply that Dash should see, or null for none. */
    askAboutJob: null,
    /** Set by freshness.js: hears the id of a callback's first output, when the server has failed to compute it. */
    onCallbackFailed: () => {},
  };
  window.hivdashNetwork = network;

  const NO_CONTENT = 204; // Dash's "nothing more to do".
  const response = (reply) =>
    reply && reply.status !== NO_CONTENT ? new Response(reply.text, reply) : new Response(null, { status: NO_CONTENT });

  const newest = new Map(); // By callback, its latest request. Dash ignores the answer to any other.

  // Dash gives up on a callback at its first failed request, so its requests go through the loop too.
  window.fetch = async (url, init) => {
    const body = typeof init?.body === "string" ? init.body : "";
    const output = /^{"output":"((?:[^"\\]|\\.)+)"/.exec(body)?.[1];
    if (!output) return plainFetch(url, init);
    const polled = /[?&]cacheKey=(\w+)/.exec(url)?.[1];
    const silenceMs = polled ? POLL_SILENCE_MS : body.length > UPLOAD_LENGTH ? 0 : SILENCE_MS;
    const send = (options) => persist(url, init, { ...options, silenceMs });
    if (output.endsWith("-job-outcome.data")) {
      const id = polled ?? /"job":"(\w+)"/.exec(body)?.[1];
      return response(await network.askAboutJob({ id, isPoll: Boolean(polled), send }));
    }
    const token = Symbol();
    newest.set(output, token);
    const reply = await send({ wanted: () => newest.get(output) === token });
    if (reply && !reply.ok) network.onCallbackFailed(/[^.]+/.exec(output)[0]);
    return response(reply);
  };
})();
