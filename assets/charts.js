// Fits every chart to its own width. Plotly wraps no text and lets fixed ticks collide, so each figure passes
// through `fitted` on its way to Plotly, and again whenever its box changes.
(() => {
  "use strict";

  const PHONE = 480; // Pixels of chart width, below which type is smaller.
  const PHONE_FONT = 12;
  const PHONE_TITLE_FONT = 14;
  const LINE = 1.3; // Plotly's line height.
  const ROW_LABEL_SHARE = 0.33; // Of the chart's width.
  const AXIS_WIDTH = 50; // Of a numeric y axis and its title.
  const LEGEND_SYMBOL = 46; // An entry's width beyond its name.
  const LEGEND_ROW = 20;
  const FRAME = 130; // Of a chart's height that is not plot.
  const GAP = 6; // Between neighbouring labels.
  const PADDING = 10; // Between text and the chart's edge.
  const SOFT_BREAK = " <br>"; // A line break that may be moved.
  const WORD_END = /(?<= )(?<! [−/] )(?![−/] )/; // A formula such as 1 − R is one word.

  const ruler = document.createElement("canvas").getContext("2d");

  /** Measures and wraps Plotly's text, in which a tag has no width and an entity is one character. */
  const typeset = (family, size, weight = 400) => {
    const lineWidth = (line) => {
      ruler.font = `${line.includes("b>") ? 700 : weight} ${size}px ${family}`;
      return ruler.measureText(line.replace(/<[^>]*>/g, "").replace(/&\w+;/g, "&")).width;
    };
    const width = (text) => Math.max(...text.split("<br>").map(lineWidth));
    const wrapLine = (line, room) => {
      const pieces = (word) => (lineWidth(word) > room * 1.25 ? word.match(/<[^>]*>|&\w+;|./gu) : [word]);
      const lines = [""];
      for (const piece of line.split(WORD_END).flatMap(pieces)) {
        if (lineWidth(lines.at(-1)) && lineWidth((lines.at(-1) + piece).trimEnd()) > room) lines.push("");
        lines[lines.length - 1] += piece;
      }
      return lines.map((each) => each.trimEnd());
    };
    const wrap = (text, room) => text.replaceAll(SOFT_BREAK, " ").split("<br>").flatMap((line) => wrapLine(line, room)).join("<br>");
    const height = (text) => text.split("<br>").length * size * LINE;
    return { width, wrap, height };
  };

  const isObject = (value) => value?.constructor === Object;
  const merge = (target, changes) => {
    for (const [key, value] of Object.entries(changes)) {
      if (isObject(value) && isObject(target[key])) merge(target[key], value);
      else target[key] = value;
    }
  };

  const axes = (layout, letter) => Object.keys(layout).filter((key) => key.startsWith(`${letter}axis`)).map((key) => layout[key]);
  const grow = (layout, pixels) => layout.height && (layout.height += Math.ceil(pixels));

  const fitTitle = (layout, width) => {
    const { title } = layout;
    if (!title) return;
    const type = typeset(layout.font.family, title.font.size, title.font.weight);
    title.text = type.wrap(title.text, width - 2 * PADDING);
    const extra = type.height(title.text) - type.height("");
    // Plotly hangs a title of several lines from its first baseline.
    if (extra) title.pad.t += title.font.size * 0.7;
    layout.margin.t += extra;
    grow(layout, extra);
  };

  /** Wraps the labels of a chart of rows, and returns the width of the y axis. */
  const fitRows = (layout, width, type) => {
    const axis = layout.yaxis;
    if (!axis?.ticktext || axis.type === "log") return AXIS_WIDTH;
    axis.ticktext = axis.ticktext.map((label) => type.wrap(label, ROW_LABEL_SHARE * width));
    const needed = FRAME + axis.ticktext.length * (Math.max(...axis.ticktext.map(type.height)) + GAP);
    grow(layout, Math.max(needed - layout.height, 0));
    return Math.max(...axis.ticktext.map(type.width)) + GAP;
  };

  /** Of ticks that would collide, the one listed first stays. */
  const thinTicks = (axis, length, type) => {
    const [low, high] = axis.range;
    const kept = [];
    axis.tickvals.forEach((value, index) => {
      const text = axis.ticktext[index];
      const at = (length * ((axis.type === "log" ? Math.log10(value) : value) - low)) / (high - low);
      const half = (type.width(text) + GAP) / 2;
      if (kept.every((other) => Math.abs(other.at - at) >= other.half + half)) kept.push({ value, text, at, half });
    });
    kept.sort((first, second) => first.at - second.at);
    Object.assign(axis, { tickvals: kept.map(({ value }) => value), ticktext: kept.map(({ text }) => text), tickangle: 0 });
  };

  /** A legend too long for its row above the plot goes beneath the chart, which grows to hold it. */
  const fitLegend = (layout, traces, plotWidth, type) => {
    if (!layout.showlegend || layout.legend.orientation !== "h") return traces;
    const widths = traces.filter((trace) => trace.showlegend).map((trace) => type.width(trace.name) + LEGEND_SYMBOL);
    if (widths.reduce((sum, each) => sum + each, 0) <= plotWidth) return traces;
    const named = traces.map((trace) => (trace.showlegend ? { ...trace, name: type.wrap(trace.name, plotWidth - LEGEND_SYMBOL) } : trace));
    const across = Math.max(Math.floor(plotWidth / Math.max(...widths)), 1);
    const tallest = Math.max(LEGEND_ROW, ...named.map((trace) => type.height(trace.name ?? "") + GAP));
    const height = Math.ceil(widths.length / across) * tallest + PADDING;
    Object.assign(layout.legend, { x: 0, xanchor: "left", y: 0, yref: "container", yanchor: "bottom", maxheight: 2 * height });
    layout.margin.t -= LEGEND_ROW;
    grow(layout, height - LEGEND_ROW);
    return named;
  };

  const fitted = (figure, width) => {
    const layout = structuredClone(figure.layout);
    for (const [below, changes] of layout.meta?.narrower ?? []) if (width < below) merge(layout, changes);
    delete layout.meta; // With it, Plotly would read %{x} in a user's name as a template.
    const titles = [...axes(layout, "x"), ...axes(layout, "y")].map((axis) => axis.title).filter(Boolean);
    if (width < PHONE) {
      for (const part of [layout, layout.legend, ...titles]) part.font = { ...part.font, size: PHONE_FONT };
      if (layout.title) layout.title.font.size = PHONE_TITLE_FONT;
    }
    const type = typeset(layout.font.family, layout.font.size);
    const { l, r, autoexpand } = layout.margin;
    const plotWidth = width - l - r - (autoexpand === false ? 0 : fitRows(layout, width, type));
    fitTitle(layout, width);
    for (const axis of axes(layout, "x")) {
      const [start, end] = axis.domain ?? [0, 1];
      const length = plotWidth * (end - start);
      if (axis.ticktext && axis.range) thinTicks(axis, length, type);
      if (axis.title) axis.title.text = type.wrap(axis.title.text, length + r);
    }
    const data = fitLegend(layout, figure.data, plotWidth, type);
    // With both sizes stated, Plotly leaves resizing to the observer below. Without a height, a chart fills its box.
    if (layout.height) layout.width = width;
    return { ...figure, data, layout };
  };

  let react; // Plotly's own
  const drawn = new WeakMap();

  const draw = (plot, figure) => {
    const width = plot.clientWidth;
    drawn.set(plot, { ...drawn.get(plot), figure, width });
    return react(plot, width && figure.layout?.font ? fitted(figure, width) : structuredClone(figure));
  };

  const refit = (plot) => {
    const { figure, width } = drawn.get(plot);
    if (plot.clientWidth && plot.clientWidth !== width) draw(plot, figure);
  };

  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (!target.isConnected) observer.unobserve(target);
      else requestAnimationFrame(() => refit(target));
    }
  });

  /** A partial result brings all of its charts again, though most are as they were. */
  const show = (plot, figure) => {
    const text = JSON.stringify(figure);
    if (plot.data && text === drawn.get(plot)?.text) return Promise.resolve(plot);
    drawn.set(plot, { text });
    plot.style.contain = "inline-size"; // The drawing must not hold its box open.
    observer.observe(plot);
    return draw(plot, figure);
  };

  // dcc.Graph draws through this call, and offers no hook of its own. Plotly itself comes later (api.js).
  Promise.resolve(window.Plotly).then((Plotly) => {
    ({ react } = Plotly);
    Plotly.react = show;
  });
})();
