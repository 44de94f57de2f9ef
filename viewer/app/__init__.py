"""Commands, tools and file operations, without a GUI library."""
