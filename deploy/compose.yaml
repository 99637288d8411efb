# A trial cluster: docker compose -f deploy/compose.yaml run --rm fit
# Its network is private and no port is published, so it uses throwaway keys and waives TLS.
name: levelset

x-levelset: &levelset
  image: levelset
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    AWS_ACCESS_KEY_ID: trial
    AWS_SECRET_ACCESS_KEY: trial
    AWS_ENDPOINT_URL: http://store:8333
    LEVELSET_INSECURE: "true"
  volumes:
    - ../examples:/examples:ro

services:
  store:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=50 -s3
    environment:
      AWS_ACCESS_KEY_ID: trial
      AWS_SECRET_ACCESS_KEY: trial
    healthcheck:
      test: [CMD-SHELL, "wget -qO- http://store:8333/healthz && echo 's3.bucket.create -name trial' | timeout 10 weed shell -master=store:9333"]
      interval: 5s
      retries: 24

  worker:
    <<: *levelset
    command: worker --listen 0.0.0.0:7400 --memory-limit 1G
    deploy:
      replicas: 3

  fit:
    <<: *levelset
    command: >-
      fit --workers worker:7400 --input /examples/flights.parquet --label late --prediction p_late
      --by carrier,origin,dest,weekday,month,hour,distance --state s3://trial/state --model s3://trial/model.json
    depends_on:
      store:
        condition: service_healthy
      worker:
        condition: service_started

networks:
  default:
    internal: true
