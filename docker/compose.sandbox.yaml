# Lets bubblewrap run, at the price of three of Docker's own protections: see docs/running.md#the-sandbox-in-docker.
services:
  bot:
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
