name: cardloop

services:
  bot:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        EXTRAS: mcp
    restart: unless-stopped
    stop_grace_period: 30s
    env_file:
      - path: .env
        required: false
    volumes:
      - home:/home/cardloop
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    logging:
      driver: local # rotates, unlike the default

volumes:
  home:
