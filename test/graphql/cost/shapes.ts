/** One request, by the sizes that a client or a table can make large. */
export interface Shape {
  readonly rows: number;
  /** The length of a variable that each row's field takes. */
  readonly variableLength: number;
  readonly idLength: number;
  /** Whether each row points at the parent that lists it: as an ORM's two-way relation does, or by a spread. */
  readonly backReference: 'none' | 'cycle' | 'copy';
  /** How many levels lie between a row and its field, and whether they are properties or loads. */
  readonly depth: number;
  readonly link: 'parent' | 'next';
  /** How often each of the first five levels is repeated. An executor merges the repetitions. */
  readonly repeats: number;
  readonly aliases: number;
  readonly field: 'derived' | 'hinted' | 'perViewer';
}

const SMALL: Shape = {
  rows: 10,
  variableLength: 4,
  idLength: 4,
  backReference: 'none',
  depth: 0,
  link: 'parent',
  repeats: 1,
  aliases: 1,
  field: 'hinted',
};

/** Each multiplies one dimension by `scale`. */
export const SHAPES: Record<string, (scale: number) => Shape> = {
  'a 500 kB variable on each row': (scale) => ({ ...SMALL, rows: 100 * scale, variableLength: 500_000 }),
  'the same on each alias': (scale) => ({ ...SMALL, aliases: 40 * scale, variableLength: 500_000 }),
  'rows that point at their parent': (scale) => ({
    ...SMALL,
    rows: 400 * scale,
    backReference: 'cycle',
    field: 'derived',
  }),
  'the same, with a resolver result entry on each': (scale) => ({
    ...SMALL,
    rows: 400 * scale,
    backReference: 'copy',
  }),
  'the same, with a placeholder on each': (scale) => ({
    ...SMALL,
    rows: 400 * scale,
    backReference: 'copy',
    field: 'perViewer',
  }),
  'repeated fragments': (scale) => ({ ...SMALL, rows: 100 * scale, depth: 5, repeats: 6, field: 'derived' }),
  'a huge id': (scale) => ({ ...SMALL, idLength: 400_000 * scale }),
  'many aliases': (scale) => ({ ...SMALL, aliases: 100 * scale, field: 'perViewer' }),
  'deep nesting': (scale) => ({ ...SMALL, depth: 15 * scale, link: 'next', field: 'perViewer' }),
};

const REPEATED_LEVELS = 5;

export function createRequest(shape: Shape): { query: string; variables: Record<string, unknown> } {
  const { rows, backReference, depth, link, repeats, aliases, field } = shape;
  const levels = Array.from({ length: depth }, (_, level) => {
    const spread = `${link} { ...Level${level + 1} } `;
    return `fragment Level${level} on Line { ${spread.repeat(level < REPEATED_LEVELS ? repeats : 1)}}`;
  });
  const leaves = Array.from({ length: aliases }, (_, i) => `a${i}: ${field}(coupon: $coupon)`);
  const query = `query ($id: ID!, $coupon: String!) {
      line(id: $id) { id }
      order(id: $id, rows: ${rows}, depth: ${link === 'parent' ? depth : 0}, backReference: "${backReference}") {
        lines { ...Level0 }
      }
    }
    ${levels.join('\n')}
    fragment Level${depth} on Line { ${leaves.join(' ')} }`;
  return { query, variables: { id: 'É'.repeat(shape.idLength), coupon: 'x'.repeat(shape.variableLength) } };
}
