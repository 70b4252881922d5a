// The dialog that lists the designs which this browser keeps.
(() => {
  "use strict";

  const { hivdash } = window;
  const { actions, button, designs, element } = hivdash;
  const WHEN = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
  const kept = element("ul");
  const deleted = element("ul");
  const bin = element("details", {}, element("summary", {}, `Deleted in the last ${designs.DAYS_IN_BIN} days`), deleted);
  const dialog = element("dialog", { id: "design-list", ariaLabel: "Your designs", onclose: hivdash.placeNotices });
  const leaving = (action) => () => {
    dialog.close();
    action();
  };

  /** A file that cannot be read is still listed, so that it can be saved or deleted. */
  function described({ file, origin, changedAt }) {
    const when = [origin && `from ${origin}`, WHEN.format(changedAt)];
    try {
      const { title, days } = JSON.parse(file);
      return { title, about: [`Days ${days.join(", ")}`, ...when].filter(Boolean).join(" · ") };
    } catch {
      return { title: "Unreadable design", about: when.filter(Boolean).join(" · ") };
    }
  }

  function rename(id, name) {
    const box = element("input", { value: name.textContent, ariaLabel: "Name" });
    box.onchange = () => designs.rename(id, (name.textContent = box.value));
    box.onblur = () => box.replaceWith(name);
    box.onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") box.onchange = null;
      box.closest("li").querySelector(".button").focus();
    };
    name.replaceWith(box);
    box.select();
    box.focus();
  }

  async function remove(id, title) {
    const wasOpen = id === hivdash.wanted();
    await designs.remove(id);
    const undo = async () => {
      hivdash.notify();
      await designs.restore(id);
      if (wasOpen) designs.choose(id);
    };
    hivdash.notify(`Deleted “${title}”.`, button("Bring it back", undo));
  }

  function newRow({ id, deletedAt }) {
    const name = deletedAt ? element("b") : element("button", { className: "name", onclick: leaving(() => designs.choose(id)) });
    const about = element("p", { className: "hint" });
    const tools = deletedAt
      ? [button("Restore", () => designs.restore(id))]
      : [
          button("Rename", () => rename(id, name)),
          button("Duplicate", () => designs.duplicate(id)),
          button("Delete", () => remove(id, name.textContent)),
        ];
    const item = element("li", {}, element("div", {}, name, about), ...tools);
    item.dataset.design = id;
    return { item, name, about, isDeleted: Boolean(deletedAt) };
  }

  // While the dialog is open a row stays where it is, so that none moves from under a pointer or loses the focus.
  const rows = new Map();

  async function draw() {
    if (!dialog.open) return;
    const isFirst = !rows.size;
    for (const record of await designs.list()) {
      if (rows.get(record.id)?.isDeleted !== Boolean(record.deletedAt)) {
        rows.get(record.id)?.item.remove();
        rows.set(record.id, newRow(record));
        (record.deletedAt ? deleted : kept)[isFirst ? "append" : "prepend"](rows.get(record.id).item);
      }
      const { item, name, about } = rows.get(record.id);
      ({ title: name.textContent, about: about.textContent } = described(record));
      item.ariaCurrent = record.id === hivdash.wanted() ? "true" : null;
    }
    bin.hidden = !deleted.firstChild;
  }

  const tools = [button("New", leaving(actions.newDesign)), button("Open a file", leaving(actions.open)), button("Close", () => dialog.close())];
  const hint = "They are kept in this browser as you work, and nowhere else. Save a file to keep one for good, or to move it.";
  dialog.append(element("div", { className: "top" }, element("h2", {}, "Your designs"), ...tools), element("p", { className: "hint" }, hint), kept, bin);
  document.body.append(dialog);

  hivdash.on("list", draw);
  hivdash.on("design", draw);
  actions.listDesigns = () => {
    rows.clear();
    kept.replaceChildren();
    deleted.replaceChildren();
    dialog.showModal();
    hivdash.placeNotices();
    draw();
  };
  hivdash.atOnce.add("listDesigns");
})();
