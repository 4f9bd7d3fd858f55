#!/usr/bin/env bash
# Runs a command with its ROS traffic kept on this machine: where the system allows, in a network
# namespace that has nothing but loopback.
export ROS_DOMAIN_ID=87 ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
unset ROS_STATIC_PEERS ROS_DISCOVERY_SERVER
for flags in --net "--net --map-root-user"; do
  if unshare $flags ip link set lo up 2>/dev/null; then
    exec unshare $flags bash -c 'ip link set lo up && exec "$@"' _ "$@"
  fi
done
exec "$@"
