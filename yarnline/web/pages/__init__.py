"""The pages. Each asks the same queries as the API."""
