# Lets bubblewrap run, at the price of three of Docker's own protections: see docs/docker.md.
services:
  bot:
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
