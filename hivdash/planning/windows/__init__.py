"""Visit windows: what slipped and missed visits cost, and how far each visit may slip."""
