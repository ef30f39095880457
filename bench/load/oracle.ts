import { Connection } from './connection.ts';
import type { Sample } from './generator.ts';

export async function sendRequest(port: number, request: Buffer): Promise<string> {
  const connection = await Connection.open(port);
  try {
    return (await connection.send(request)).toString();
  } finally {
    connection.close();
  }
}

/**
 * Throws unless the uncached server on `port` returns the same responses. `writtenField` has changed since the
 * sample was taken, so its values are masked here and checked by the count of stale reads.
 */
export async function checkSamples(port: number, samples: Sample[], writtenField?: string): Promise<void> {
  const writtenPattern = writtenField && new RegExp(`("${writtenField}":)\\d+`, 'g');
  // Apollo ends its JSON with a newline.
  const normalizeResponse = (response: string): string =>
    (writtenPattern ? response.replaceAll(writtenPattern, '$1…') : response).trimEnd();

  for (const { request, response } of samples) {
    const [actual, expected] = [
      normalizeResponse(response),
      normalizeResponse(await sendRequest(port, request)),
    ];
    if (actual === expected && !actual.includes('"errors":')) continue;

    const differenceIndex = actual.split('').findIndex((character, index) => character !== expected[index]);
    const getExcerpt = (text: string): string =>
      text.slice(Math.max(0, differenceIndex - 80), differenceIndex + 200);
    throw new Error(
      `The response differs from the uncached server's.\n  actual:   ${getExcerpt(actual)}\n  expected: ${getExcerpt(expected)}`,
    );
  }
}
