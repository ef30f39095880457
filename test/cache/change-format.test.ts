import { expect, test } from 'vitest';
import {
  packFailedChanges,
  decodeRecord,
  encodeRecord,
  INVALIDATE_ALL,
  MAX_CHANGES,
  MAX_IDS,
  MAX_RECORD_BYTES,
} from '../../src/cache/invalidation/changes.ts';
import type { Change } from '../../src/cache/invalidation/changes.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

// Every release that shares a Redis reads these. To change one, raise the format's number.
const FORMAT_1: [string, Change[]][] = [
  ['[1]', []],
  ['[1,{"type":"Product"}]', [{ type: 'Product' }]],
  ['[1,{"type":"Product","id":"7"},{"prefix":""}]', [{ type: 'Product', id: '7' }, INVALIDATE_ALL]],
  ['[1,{"type":"Product","ids":["7","8"]}]', [{ type: 'Product', ids: ['7', '8'] }]],
  ['[1,{"prefix":"team:","partition":"acme"}]', [{ prefix: 'team:', partition: 'acme' }]],
  [
    '[1,{"type":"Review","id":"a:{é}","columns":{"productId":"7","authorId":null}}]',
    [{ type: 'Review', id: 'a:{é}', columns: { productId: '7', authorId: null } }],
  ],
];

test.for(FORMAT_1)('format 1 is written and read as %s', ([record, changes]) => {
  expect(encodeRecord(changes)).toBe(record);
  expect(decodeRecord(record)).toEqual(changes);
});

test('format 1 has its key and structure in Redis', async () => {
  const options = redis.createOptions();
  const larder = createTestLarder(options);
  const admin = redis.server.createClient();
  const log = `${options.namespace}:{log}:changes`;
  await larder.invalidate({ type: 'Product', id: 7 });

  const records = await admin.xrange(log, '-', '+');
  const [epoch] = records[0]![0].split('-');
  const server = /master_replid:(\w{12})/.exec(await admin.info('replication'))![1]!;
  expect(records).toEqual([
    [`${epoch}-0`, ['server', server, 'changes', '']],
    [`${epoch}-1`, ['server', server, 'changes', '[1,{"type":"Product","id":"7"}]']],
  ]);

  const remember = (value: string) => larder.remember('k', { ttl: 60, tags: ['Product:8'] }, () => value);
  await remember('old');
  expect(await remember('new')).toBe('old');
  await admin.xadd(log, `${epoch}-2`, 'server', server, 'changes', '[1,{"type":"Product","id":"8"}]');
  expect(await remember('new')).toBe('new');
});

test.for([
  '',
  'null',
  '{}',
  '[2,{"type":"A"}]',
  '[1,{"type":7}]',
  '[1,{}]',
  '[1,{"type":"A","ids":[7]}]',
  '[1,{"type":"A","columns":{"a":1}}]',
])('the record %j is read as a change to everything', (record) =>
  expect(decodeRecord(record)).toEqual([INVALIDATE_ALL]),
);

test('too many changes widen to their types, and too many types to everything', () => {
  const roundTrip = (change: (i: number) => Change) =>
    decodeRecord(encodeRecord(Array.from({ length: MAX_CHANGES + 1 }, (_, i) => change(i))));
  expect(roundTrip((i) => ({ type: 'A', id: `${i}`, partition: 'p' }))).toEqual([
    { type: 'A', partition: 'p' },
  ]);
  expect(roundTrip((i) => ({ type: `T${i}` }))).toEqual([INVALIDATE_ALL]);
});

test("a failed mutation's ids stay ids, in a few bytes each, up to the limit", () => {
  const encodeFailure = (length: number) =>
    encodeRecord(
      packFailedChanges(Array.from({ length }, (_, i) => ({ type: 'A', id: `${i}`.padEnd(60, 'x') }))),
    );
  const record = encodeFailure(MAX_IDS);
  expect(decodeRecord(record)).toEqual([{ type: 'A', ids: expect.any(Array) }]);
  expect(record.length).toBeLessThan(12 * MAX_IDS);
  expect(decodeRecord(encodeFailure(MAX_IDS + 100))).toEqual([{ type: 'A' }]);
});

test('a record of too many bytes widens to its types, or to everything', () => {
  const columns = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`c${i}`, 'x'.repeat(200)]));
  const rows = Array.from({ length: MAX_CHANGES }, (_, i) => ({ type: 'A', id: `${i}`, columns }));
  expect(decodeRecord(encodeRecord(rows))).toEqual([{ type: 'A' }]);
  expect(decodeRecord(encodeRecord([{ prefix: 'é'.repeat(MAX_RECORD_BYTES / 2) }]))).toEqual([
    INVALIDATE_ALL,
  ]);
});
