"""What only a mixture has to show. The generic views know nothing of it."""
