"""One module per view, with its controls and thin callbacks, exposed as `VIEW`; and the components they share."""
