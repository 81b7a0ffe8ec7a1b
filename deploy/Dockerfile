# The image of the gateway, the agent and the SDK server. deploy/build-image supplies the two files.
FROM scratch
COPY ca-certificates.crt /etc/ssl/certs/
COPY muster /usr/bin/
USER 1000:1000
ENTRYPOINT ["/usr/bin/muster"]
