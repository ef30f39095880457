// An instance for crashes.test.ts. The test is its origin and its client, over IPC.
import { createLarder, one } from 'graphql-larder';
import { writeBehind } from 'graphql-larder/write-behind';

const [redis, namespace] = process.argv.slice(2) as [string, string];
const calls: (() => void)[] = [];

const larder = createLarder({
  redis,
  namespace,
  deadline: 10_000,
  loaders: {
    counter: one({ type: 'Counter', ttl: 60, load: () => [] as { views: number; sequence: number }[] }),
  },
});
const behind = await writeBehind(larder, 'counter', {
  sequence: 'sequence',
  interval: 5,
  timeout: 1000,
  write: (batch) =>
    new Promise<void>((resolve) => {
      process.send!({ batch, call: calls.push(resolve) - 1 });
    }),
});

process.on('disconnect', () => process.exit());
process.on('message', (message: { id: number; column: string } | { written: number }) => {
  if ('written' in message) calls[message.written]!();
  else
    void behind
      .increment(message.id, { [message.column]: 1 })
      .then(() => process.send!({ acknowledged: message.column }));
});
process.send!({ ready: true });
