"""The design as the page displays and edits it."""
