# A whole policy: a limit for each caller, from its last four weeks.
service: maps
generate: caller
