# One image for the command line, the broker, the services and the agent. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t berth:local .

# Needs Go, make and gcc, unless it has /prebuilt/berth.
ARG BUILDER=golang:1.26-bookworm
# Needs glibc, through which the agent loads NVML, a shell, and util-linux for berth-host-agent.
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN if [ -x /prebuilt/berth ]; then mkdir bin && cp /prebuilt/berth bin/; else GOTOOLCHAIN=auto CGO_ENABLED=1 make build; fi

FROM ${BASE}
# A new volume takes its owner from this directory.
RUN echo 'berth:x:7470:7470::/var/lib/berth:/bin/false' >>/etc/passwd && echo 'berth:x:7470:' >>/etc/group \
	&& mkdir -p /var/lib/berth && chown 7470:7470 /var/lib/berth
COPY --from=build /src/bin/berth /src/deploy/kubernetes/berth-host-agent /usr/local/bin/
USER 7470:7470
ENTRYPOINT ["berth"]
CMD ["--help"]
