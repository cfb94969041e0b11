"""The optional providers that ship with arrayort. Each is a library as any plugin author would write it."""
