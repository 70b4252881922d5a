// Tells a browser that is too old so. It is written in old JavaScript, for those to read.
(function () {
  "use strict";

  // The newest things that the page relies on.
  var supported =
    window.structuredClone &&
    window.HTMLDialogElement &&
    window.BroadcastChannel &&
    "ariaLabel" in Element.prototype &&
    CSS.supports("selector(:has(a))") &&
    CSS.supports("color", "color-mix(in srgb, red, blue)");
  if (supported) return;

  var message = document.createElement("p");
  message.className = "too-old";
  message.setAttribute("role", "alert");
  message.textContent =
    "This browser is too old for hivdash, so parts of the page will not work. " +
    "Use Chrome or Edge 111, Firefox 121 or Safari 16.4, or a later one.";
  document.body.insertBefore(message, document.body.firstChild);
})();
