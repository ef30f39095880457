import { defineScript } from '../store/scripts.ts';
import { FORMAT_VERSION } from './format.ts';

/** The suffixes of a queue's keys, in the order of the scripts' KEYS. The caller's receipt key follows them. */
export const KEY_SUFFIXES = ['meta', 'open', 'sealed', 'due', 'failures'] as const;

/** A client may resend a command for as long as it retains its offline queue during an outage. */
const RECEIPT_TTL_MS = 24 * 60 * 60 * 1000;

/** Lower bound on the time that a service needs to detect a failed primary and promote a replica. */
export const MIN_FAILOVER_MS = 2000;

/** Each write to a row reads all its parts. A row gains a part only when Redis may have been restored. */
export const MAX_PARTS = 1000;

/**
 * A row's writes merge into its `open` record. Claiming the row moves that record to `sealed`, where it is
 * immutable until the origin has it, while later writes merge into a new open record. So a row has at most one
 * write in flight, and a retry is the same write.
 *
 * Replies start with a status, because an error reply would open the circuit breaker.
 */
const PRELUDE = `
local meta, open, sealed, due, failures, receipt = unpack(KEYS)
local format = redis.call('HGET', meta, 'format')
if format and format ~= '${FORMAT_VERSION}' then return { 'format' } end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function to_digits(number) return string.format('%.0f', number) end
local function is_sealed(row, sequence)
  local record = redis.call('HGET', sealed, row)
  return record and cjson.decode(record).sequence == sequence
end
local function is_parked(row) return redis.call('ZSCORE', due, row) == 'inf' end
`;

/** An out-of-memory Redis accepts every write once a script has made one. Draining must work in that state. */
const BYPASS_OOM_CHECK = `redis.call('ZREM', due, '')`;

/**
 * After a restart or a failover, Redis may have an older copy of the queue:
 *
 * 1. An open record holds +100, with sequence number 1. Redis takes a snapshot.
 * 2. The record reaches the origin.
 * 3. Redis restarts from the snapshot, and the record is open again.
 * 4. Merging +1 into it would send +101 with number 2, and the origin would count the 100 twice.
 *
 * So whenever Redis may have reverted, every record is closed to merging. A closed record is sent with its
 * existing sequence number, and the origin skips it if already applied. A false positive costs one extra write.
 *
 * Redis may have reverted if its replication ID has changed, or if it has sealed fewer records than the caller
 * has seen. A server that reports no ID may also have been replaced whenever the caller's connection is new, or,
 * behind a proxy that keeps connections open, whenever the queue has been inactive for `MIN_FAILOVER_MS`.
 *
 * ARGV[1]: "new" for a new connection. ARGV[2]: the count of sealed records that the caller last saw.
 */
const CLOSE_IF_RESTORED = `
local replication = redis.pcall('INFO', 'replication')
local server = type(replication) == 'string' and string.match(replication, 'master_replid:(%x+)') or ''
local last = redis.call('HMGET', meta, 'server', 'active', 'taken', 'sequence', 'closed')
local active, taken = tonumber(last[2] or 0), tonumber(last[3] or 0)
local sequence, closed = tonumber(last[4] or 0), tonumber(last[5] or 0)
local interrupted = ARGV[1] == 'new' or now - active > ${MIN_FAILOVER_MS}
if server ~= last[1] or taken < tonumber(ARGV[2]) or (server == '' and interrupted) then closed = sequence end
taken = math.max(taken, tonumber(ARGV[2]))
redis.call('HSET', meta, 'server', server, 'active', to_digits(now), 'taken', to_digits(taken), 'closed', to_digits(closed))
`;

/**
 * A write to a closed record starts a new part of that record, and parts are sent one at a time. The record
 * itself remains the sum of its parts, because version 0.1 does not read parts. After 0.1 has merged a write,
 * the last part lacks it, and only the sum is valid.
 */
const PARTS = `
local function empty_patch() return { set = {}, add = {} } end
local function merge(record, patch)
  for column, value in pairs(patch.set) do record.set[column], record.add[column] = value, nil end
  local countable = true
  for column, amount in pairs(patch.add) do
    local sum, base = (record.add[column] or 0) + amount, record.set[column]
    if math.abs(sum) > ${Number.MAX_SAFE_INTEGER} then countable = false end
    if base and base ~= 'json:null' and not string.find(base, '^json:%-?%d') and
      not string.find(base, '^json:"%-?%d+"$') and not string.find(base, '^bigint:') then countable = false end
    record.add[column] = to_digits(sum)
  end
  record.sequence = patch.sequence
  return countable
end
local function read_parts(row)
  local stored = redis.call('HGET', open, row)
  if not stored then return {} end
  local record = cjson.decode(stored)
  local parts = record.parts
  record.parts = nil
  return parts and parts[#parts].sequence == record.sequence and parts or { record }
end
local function merge_parts(parts)
  if #parts == 1 then return parts[1], true end
  local record, countable = empty_patch(), true
  for _, part in ipairs(parts) do countable = merge(record, part) end
  record.parts = parts
  return record, countable
end
`;

/**
 * ARGV[3...]: the eviction policy to assume if INFO is denied to scripts; the call number; `maxPending`; then
 * each write's row and patch. Returns `QueueProgress`, and one `ENQUEUE_OUTCOMES` code per write.
 *
 * The policy is read on every call, because a failover or an operator can change it.
 */
export const ENQUEUE = defineScript(`${PRELUDE}${PARTS}
local memory = redis.pcall('INFO', 'memory')
local policy = type(memory) == 'string' and string.match(memory, 'maxmemory_policy:(%a+)') or ARGV[3]
if policy == '' then return { 'unknown' } end
if policy ~= 'noeviction' and policy ~= 'volatile' then return { 'evicts' } end
if #ARGV == 5 then ${BYPASS_OOM_CHECK} end
if type(redis.pcall('HSET', meta, 'format', '${FORMAT_VERSION}')) == 'table' then return { 'full' } end
${CLOSE_IF_RESTORED}
local function reply(outcome) return { 'ok', taken, redis.call('ZCARD', due), outcome } end
if #ARGV == 5 then return reply('') end

-- Deduplicates a call that the client has resent, or that timed out and arrives after a later one.
local last_call, outcome = string.match(redis.call('GET', receipt) or '0:', '(%d+):(.*)')
if tonumber(ARGV[4]) <= tonumber(last_call) then return reply(outcome) end

-- At least the clock, so that it still exceeds the origin's sequence numbers after Redis has lost it.
sequence = math.max(sequence, time[1] * 1000000 + time[2])
local function add(row, patch)
  if not redis.call('ZSCORE', due, row) and redis.call('ZCARD', due) >= tonumber(ARGV[5]) then return 'b' end
  local parts = read_parts(row)
  if #parts == 0 or tonumber(parts[#parts].sequence) <= closed then parts[#parts + 1] = empty_patch() end
  if #parts > ${MAX_PARTS} then return 'p' end
  patch.sequence = to_digits(sequence + 1)
  if not merge(parts[#parts], patch) then return 'n' end
  local record, countable = merge_parts(parts)
  if not countable then return 'n' end
  sequence = sequence + 1
  redis.call('HSET', open, row, cjson.encode(record))
  redis.call('ZADD', due, 'NX', now, row)
  return 'a'
end
local codes = {}
for i = 6, #ARGV, 2 do codes[#codes + 1] = add(ARGV[i], cjson.decode(ARGV[i + 1])) end
outcome = table.concat(codes)
redis.call('HSET', meta, 'sequence', to_digits(sequence))
redis.call('SET', receipt, ARGV[4] .. ':' .. outcome, 'PX', ${RECEIPT_TTL_MS})
return reply(outcome)
`);

export const ENQUEUE_OUTCOMES = { a: 'accepted', b: 'backlog', p: 'parts', n: 'uncountable' } as const;

/** The count of records ever sealed, and of rows that have pending writes. */
export type QueueProgress = [taken: number, backlog: number];

/** ARGV: rows. Returns the count of acknowledged writes, the backlog, and the rows' sealed and open records. */
export const READ = defineScript(`${PRELUDE}
local function records(key) return #ARGV > 0 and redis.call('HMGET', key, unpack(ARGV)) or {} end
return { 'ok', tonumber(redis.call('HGET', meta, 'settled') or 0), redis.call('ZCARD', due), records(sealed), records(open) }
`);

/**
 * ARGV[3]: the maximum row count. ARGV[4]: the lease in milliseconds. Returns `QueueProgress`, 1 if a row has
 * further parts, and each row with its record.
 */
export const CLAIM = defineScript(`${PRELUDE}${PARTS}${BYPASS_OOM_CHECK}${CLOSE_IF_RESTORED}
local rows, has_more = {}, 0
for _, row in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, ARGV[3])) do
  local record = redis.call('HGET', sealed, row)
  local parts = record and {} or read_parts(row)
  if #parts > 0 then
    record = cjson.encode(table.remove(parts, 1))
    redis.call('HSET', sealed, row, record)
    taken = redis.call('HINCRBY', meta, 'taken', 1)
    if #parts == 0 then
      redis.call('HDEL', open, row)
    else
      redis.call('HSET', open, row, cjson.encode((merge_parts(parts))))
      has_more = 1
    end
  end
  if record then
    redis.call('ZADD', due, now + ARGV[4], row)
    rows[#rows + 1] = { row, record }
  else
    redis.call('ZREM', due, row)
  end
end
return { 'ok', taken, redis.call('ZCARD', due), has_more, rows }
`);

/** Runs `body` for each row and sequence in ARGV after the first `argumentCount`, if that write is still sealed. */
function forEachSealedWrite(argumentCount: number, body: string): string {
  return `${PRELUDE}${BYPASS_OOM_CHECK}
local count = 0
for i = ${argumentCount + 1}, #ARGV, 2 do
  local row = ARGV[i]
  if is_sealed(row, ARGV[i + 1]) then ${body} end
end
return { 'ok', count }
`;
}

/** Deletes the writes, and makes their rows' later writes due. ARGV[1]: "parked" to delete only parked writes. */
export const ACKNOWLEDGE = defineScript(
  forEachSealedWrite(
    1,
    `if ARGV[1] ~= 'parked' or is_parked(row) then
      redis.call('HDEL', sealed, row)
      redis.call('HDEL', failures, row)
      redis.call('HINCRBY', meta, 'settled', 1)
      if redis.call('HEXISTS', open, row) == 1 then redis.call('ZADD', due, now, row)
      else redis.call('ZREM', due, row) end
    end`,
  ),
);

/** ARGV: the error, the maximum attempts, and the initial and maximum backoff. Returns the count of rows parked. */
export const RECORD_FAILURE = defineScript(
  forEachSealedWrite(
    4,
    `local attempts = cjson.decode(redis.call('HGET', failures, row) or '{"attempts":0}').attempts + 1
    redis.call('HSET', failures, row, cjson.encode({ attempts = attempts, error = ARGV[1] }))
    if attempts < tonumber(ARGV[2]) then
      redis.call('ZADD', due, now + math.min(ARGV[3] * 2 ^ (attempts - 1), tonumber(ARGV[4])), row)
    else
      redis.call('ZADD', due, 'inf', row)
      count = count + 1
    end`,
  ),
);

/** Releases rows that were claimed but not attempted. */
export const RELEASE = defineScript(
  forEachSealedWrite(0, `if not is_parked(row) then redis.call('ZADD', due, now, row) end`),
);

export const REQUEUE = defineScript(
  forEachSealedWrite(
    0,
    `if is_parked(row) then
      redis.call('HDEL', failures, row)
      redis.call('ZADD', due, now, row)
    end`,
  ),
);

/** ARGV: the maximum row count. Returns each parked row, its record and its failure. */
export const LIST_PARKED = defineScript(`${PRELUDE}
local reply = { 'ok' }
for i, row in ipairs(redis.call('ZRANGEBYSCORE', due, 'inf', 'inf', 'LIMIT', 0, ARGV[1])) do
  reply[i + 1] = { row, redis.call('HGET', sealed, row), redis.call('HGET', failures, row) }
end
return reply
`);
