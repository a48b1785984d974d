FROM golang:1.26 AS build
WORKDIR /src
ENV GOTOOLCHAIN=auto
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -tags timetzdata -ldflags="-s -w" -o /out/lance-flight ./cmd/lance-flight \
    && mkdir /out/data /out/cache /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/lance-flight /lance-flight
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/cache /cache
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
# These addresses are beyond loopback, so the container needs --auth-file or --insecure to start.
ENV LANCE_FLIGHT_ROOT=/data
ENV LANCE_FLIGHT_LISTEN=0.0.0.0:8815
ENV LANCE_FLIGHT_HTTP_LISTEN=0.0.0.0:8816
EXPOSE 8815 8816
VOLUME /data
ENTRYPOINT ["/lance-flight"]
CMD ["serve"]
