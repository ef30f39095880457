// Real servers on loopback, for tests, benchmarks and fault runs. Nothing here may import the test runner.
export { startCluster, type ClusterOptions, type RedisCluster } from './cluster.ts';
export { startPgBouncer } from './pgbouncer.ts';
export { reservePort, type ReservedPort } from './ports.ts';
export { startPostgres, type PostgresServer } from './postgres.ts';
export { startProxy, type TcpProxy } from './proxy.ts';
export { getRedisBinary } from './redis-binary.ts';
export { startRedis, type RedisServer, type RedisServerOptions } from './redis.ts';
export { startSentinel, type SentinelGroup, type SentinelOptions } from './sentinel.ts';
export { waitUntil } from './wait-until.ts';
