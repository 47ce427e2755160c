"""The lessons: one Markdown source each, which becomes a page and a notebook."""
