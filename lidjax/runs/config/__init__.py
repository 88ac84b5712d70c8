"""From a config file and the command line to flat fields, and to the settings of a sweep."""
