# Two replicas and Valkey. Untried under a container engine.
# Put PINCHHIT_TOKEN, VALKEY_PASSWORD (each from `openssl rand -hex 24`) and your providers' keys in .env beside this
# file, then run `docker compose up --build`.
name: pinchhit

x-replica: &replica
  build: ..
  env_file: .env
  restart: unless-stopped
  # Running answers finish before a replica exits.
  stop_grace_period: 10m
  depends_on: [valkey]

services:
  one:
    <<: *replica
    ports: ["127.0.0.1:7448:7448"]
    # The folder, not the file: an editor replaces the file, and a mounted file would keep the old one.
    volumes: ["./config:/etc/pinchhit:ro", "one:/var/lib/pinchhit"]
  two:
    <<: *replica
    ports: ["127.0.0.1:7449:7448"]
    volumes: ["./config:/etc/pinchhit:ro", "two:/var/lib/pinchhit"]
  valkey:
    image: valkey/valkey:9-alpine
    restart: unless-stopped
    # It needs no disk: the replicas refill it.
    command: ["valkey-server", "--save", "", "--requirepass", "${VALKEY_PASSWORD:?set it in .env}"]

volumes:
  one:
  two:
