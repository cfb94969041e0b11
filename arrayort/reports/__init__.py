"""Accounts of a session for people: as text, as JSON and as HTML."""
