"""The one path that every change takes, from a request to a result or a refusal."""
