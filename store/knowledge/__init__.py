"""This package remembers what each agent has been shown, and tells it what has changed since."""
