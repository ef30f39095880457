import { hash } from 'node:crypto';
import { MAX_RECONNECT_MS } from './circuit-breaker.ts';
import { LOG_PAGE_BYTES, LOG_PAGE_RECORDS, MAX_LOG_BYTES, MAX_LOG_RECORDS } from './store.ts';
import type { CompareAndSet } from './store.ts';

export interface LuaScript {
  /** The method that ioredis defines for it. */
  readonly name: string;
  readonly lua: string;
}

/** Scripts have no shebang: Redis 6.2 rejects one, and with one an out-of-memory Redis rejects the whole script. */
export function defineScript(lua: string): LuaScript {
  return { name: `larder${hash('sha1', lua).slice(0, 12)}`, lua };
}

const NO_EXPECTED_PREFIX = 255;

/** KEYS: the records. ARGV[1]: `packOperations`. Returns each key's record, or a `COMPARE_AND_SET_RESULTS` index. */
export const COMPARE_AND_SET = defineScript(`
local replies, rejected, offset = redis.call('MGET', unpack(KEYS)), {}, 1
for i, key in ipairs(KEYS) do
  local current, length, expect, ttl, record = replies[i], string.byte(ARGV[1], offset)
  if length == ${NO_EXPECTED_PREFIX} then
    ttl, record, offset = struct.unpack('>dI4c0', ARGV[1], offset + 1)
  else
    expect, ttl, record, offset = struct.unpack('>Bc0dI4c0', ARGV[1], offset)
  end
  if not current or (expect and string.sub(current, 1, length) == expect) then
    replies[i] = current and 1 or 0
    if ttl == 0 then
      redis.call('DEL', key)
    elseif redis.pcall('SET', key, record, 'PX', string.format('%d', ttl)).err then
      replies[i], rejected[#rejected + 1] = 2, key
    end
  end
end
-- Last, because an out-of-memory Redis accepts every write once a script has made one.
if #rejected > 0 then redis.call('DEL', unpack(rejected)) end
return replies
`);

export const COMPARE_AND_SET_RESULTS = ['vacant', 'replaced', 'full'] as const;

/** Packs a batch into one argument, because the client's cost is mostly per argument. */
export function packOperations(operations: readonly CompareAndSet[]): Buffer {
  let size = 0;
  for (const { expectedPrefix, writeId, body } of operations) {
    size += 13 + (expectedPrefix?.length ?? 0) + writeId.length + (body?.length ?? 0);
  }
  const packed = Buffer.allocUnsafe(size);
  let offset = 0;
  for (const { expectedPrefix, writeId, body, ttl } of operations) {
    packed[offset++] = expectedPrefix?.length ?? NO_EXPECTED_PREFIX;
    offset = writeLatin1(packed, offset, expectedPrefix ?? '');
    offset = packed.writeDoubleBE(Math.ceil(ttl), offset);
    offset = packed.writeUInt32BE(writeId.length + (body?.length ?? 0), offset);
    offset = writeLatin1(packed, offset, writeId);
    if (body) {
      packed.set(body, offset);
      offset += body.length;
    }
  }
  return packed;
}

/** For text as short as a write ID, the call overhead of `Buffer#write` dominates. */
function writeLatin1(bytes: Buffer, offset: number, text: string): number {
  for (let i = 0; i < text.length; i++) bytes[offset + i] = text.charCodeAt(i);
  return offset + text.length;
}

/**
 * Removes members of a sorted set. Every script that writes in the log's slot starts with this, even if it
 * removes nothing. An out-of-memory Redis then accepts the script's other writes. A Redis that accepts no
 * writes, such as a replica, fails readers as well as the writers whose changes it lacks.
 */
const CLEAR = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function clear(key, command, ...)
  local cleared = redis.pcall(command, key, ...)
  if type(cleared) == 'number' then return cleared end
  if string.find(cleared.err, 'WRONGTYPE') then return redis.call('DEL', key) end
  return redis.call(command, key, ...)
end
`;

/** The KEYS of the log scripts. */
const LOG_KEYS = `local log, intents, size = KEYS[1], KEYS[2], KEYS[3]`;

const FORMAT_ID = `local function id(seq) return string.format('%s-%d', epoch, seq) end`;

/** Adds to `reply` one page of records, from `head` back to `known + 1`. It stops at a gap. */
const READ_PAGE = `
local bytes = 0
for i, record in ipairs(redis.call('XREVRANGE', log, id(head), id(known + 1), 'COUNT', ${LOG_PAGE_RECORDS})) do
  if record[1] ~= id(head - i + 1) or bytes > ${LOG_PAGE_BYTES} then break end
  local changes = record[2][4] or ''
  reply[#reply + 1], bytes = changes, bytes + #changes
end
`;

/**
 * ARGV[1]: three random digits. ARGV[2]: "ask" if INFO is allowed.
 *
 * A record's stream ID is `<epoch>-<seq>`, and the record holds the replication ID of the server that wrote it.
 * A restart or a failover changes that ID, and either may have lost records.
 */
const OPEN_LOG = `
local epoch, head, server
local newest = redis.pcall('XREVRANGE', log, '+', '-', 'COUNT', 1)
if newest.err and not string.find(newest.err, 'WRONGTYPE') then return newest end
if newest[1] then
  epoch, head = string.match(newest[1][1], '(%d+)-(%d+)')
  head, server = tonumber(head), newest[1][2][2]
end

local info = ARGV[2] == 'ask' and redis.pcall('INFO', 'replication')
local this_server = type(info) == 'string' and string.match(info, 'master_replid:(%x%x%x%x%x%x%x%x%x%x%x%x)')

${FORMAT_ID}
local function add(record, oldest)
  local rule, exactness, limit = 'MAXLEN', '~', ${MAX_LOG_RECORDS}
  if oldest then rule, exactness, limit = 'MINID', '=', id(oldest) end
  redis.call('XADD', log, rule, exactness, limit, id(head), 'server', server, 'changes', record)
end
local function begin_epoch()
  redis.call('DEL', log)
  epoch, head, server = string.format('%s%06d%s', time[1], time[2], ARGV[1]), 0, this_server or ''
  add('')
end
if not epoch or (this_server and this_server ~= server) then begin_epoch() end
`;

/** ARGV[3], ARGV[4]: the reader's position. ARGV[5]: an epoch that must end, if it is the current one. */
export const READ_TAIL = defineScript(`${LOG_KEYS}${CLEAR}
local expired = clear(intents, 'ZREMRANGEBYSCORE', '-inf', now)
${OPEN_LOG}
local known = epoch == ARGV[3] and tonumber(ARGV[4]) or 0
if head < known or epoch == ARGV[5] then
  begin_epoch()
  known = 0
end
if expired > 0 then
  head = head + 1
  add('')
end
local reply = { epoch, head, this_server and 1 or 0 }
if head > known then ${READ_PAGE} end
return reply
`);

/** ARGV: an epoch, the highest sequence number to return, and the exclusive lower bound. */
export const READ_HISTORY = defineScript(`
local log, epoch, head, known, reply = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), {}
${FORMAT_ID}${READ_PAGE}
return reply
`);

/**
 * ARGV[3]: the record. ARGV[4...]: its write intents. Returns its position, and 1 if the log already existed.
 *
 * A stream can only be capped by length, so `size` counts the bytes since a marked record. When they would
 * exceed half of `MAX_LOG_BYTES`, the records older than the mark are trimmed, and the mark moves to the new
 * record.
 */
const defineAppendScript = (guard: string): LuaScript =>
  defineScript(`${LOG_KEYS}${CLEAR}
clear(intents, 'ZREM', '', unpack(ARGV, 4))
${OPEN_LOG}${guard}
head = head + 1
local oldest
if size then
  local mark, bytes = string.match(redis.call('MGET', size)[1] or '', '^' .. epoch .. '%-(%d+) (%d+)$')
  mark, bytes = math.min(tonumber(mark or head), head), (bytes or 0) + #ARGV[3]
  if bytes > ${MAX_LOG_BYTES / 2} then oldest, mark, bytes = mark, head, #ARGV[3] end
  redis.call('SET', size, id(mark) .. ' ' .. bytes)
end
add(ARGV[3], oldest)
return { epoch, head, newest[1] and 1 or 0 }
`);

export const APPEND = defineAppendScript('');

/** Like `APPEND`, but appends only if the last ARGV equals the stream ID of the head. */
export const APPEND_IF_HEAD = defineAppendScript(
  `if id(head) ~= ARGV[#ARGV] then return { epoch, head, 1 } end`,
);

/** ARGV: a write intent and its TTL in milliseconds. */
export const SET_INTENT = defineScript(`${LOG_KEYS}${CLEAR}
clear(intents, 'ZREM', ARGV[1])
if ARGV[2] ~= '0' then redis.call('ZADD', intents, now + ARGV[2], ARGV[1]) end
`);

/**
 * ARGV: an instance ID, and the milliseconds until its next heartbeat is due, or 0 to deregister. Returns 1 if
 * any instance was overdue within the last `MAX_RECONNECT_MS`.
 */
export const HEARTBEAT = defineScript(`${CLEAR}
local instances, overdue = KEYS[1], KEYS[2]
if clear(instances, 'ZREMRANGEBYSCORE', '-inf', now) > 0 then redis.call('SET', overdue, '', 'PX', ${MAX_RECONNECT_MS}) end
if ARGV[2] == '0' then redis.call('ZREM', instances, ARGV[1])
else redis.call('ZADD', instances, now + ARGV[2], ARGV[1]) end
return redis.call('MGET', overdue)[1] and 1 or 0
`);

/** Sets a short-lived key, even if Redis is out of memory. */
export const SET_MARKER = defineScript(`
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], '', 'PX', 10000)
`);
