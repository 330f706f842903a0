FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package syncline

FROM debian:trixie-slim
# The roots are for identity providers, webhooks and PostgreSQL.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 742 syncline \
    && install -d -o syncline /var/lib/syncline
COPY --from=build /src/target/release/syncline /usr/local/bin/
USER 742
ENV SYNCLINE_STORE=/var/lib/syncline
VOLUME /var/lib/syncline
EXPOSE 7420
ENTRYPOINT ["syncline"]
CMD ["serve", "--config", "/etc/syncline/syncline.toml"]
