"""The entry points of the installed commands."""
