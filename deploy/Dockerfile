# The image of the gateway, the agent and the SDK server. deploy/build-image supplies the two files.
FROM scratch
COPY ca-certificates.crt /etc/ssl/certs/
COPY muster /usr/bin/
# Those of all the images under the same name. Games run only on these.
ARG ARCHITECTURES
ENV MUSTER_SIDECAR_ARCHITECTURES=$ARCHITECTURES
USER 1000:1000
ENTRYPOINT ["/usr/bin/muster"]
