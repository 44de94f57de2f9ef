"""The actions that keys, buttons and the help list share."""
