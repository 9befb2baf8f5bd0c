# A limit for each caller, in shadow at first, once there is history to go by.
service: web
generate: caller
