"""Every result as text, JSON, a page and plots."""
