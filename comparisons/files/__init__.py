"""Reading and writing data, models and draws."""
