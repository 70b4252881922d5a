"""Results as sentences, charts and tables, for the page and the documents."""
