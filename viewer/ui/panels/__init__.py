"""One module for each panel. A panel draws controls, and edits only through the `Application`."""
