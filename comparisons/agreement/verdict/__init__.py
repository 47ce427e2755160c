"""Stage 5, verdict: what the findings amount to, and the words for it."""
