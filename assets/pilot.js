// The request of the pilot's fit (hivdash/web/views/pilot.py).
(() => {
  "use strict";

  const { hivdash } = window;

  /** The assay is the one that the files name, or else the header's, until the user says otherwise. */
  hivdash.callbacks.pilotAssay = (ready, header) => [ready?.assay ?? header ?? "ddpcr", Boolean(ready?.droplets)];

  hivdash.callbacks.pilotRequest = (ready, assay, design) => (ready && design ? { source: ready.source, assay, design } : null);
})();
