"""Every change takes this one path, from a request to a result or a refusal."""
