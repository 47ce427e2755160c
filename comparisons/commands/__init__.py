"""The `ppl-mixture` command. Heavy libraries load inside each command, so that --help is quick."""
