import * as fc from 'fast-check';
import { getNamedType, isAbstractType, isCompositeType, isUnionType } from 'graphql';
import type { GraphQLArgument, GraphQLCompositeType, GraphQLSchema } from 'graphql';

export interface Query {
  text: string;
  /** Alternative values for its variables. */
  variables: Record<string, unknown>[];
}

const MAX_DEPTH = 4;

/** Valid queries with aliases, fragments, variables, conditions and repeated fields. */
export function createQueryArbitrary(
  schema: GraphQLSchema,
  isSelectable: (name: string, depth: number) => boolean,
): fc.Arbitrary<Query> {
  return fc.noShrink(fc.iterator(fc.noBias(fc.nat(9999)), { minLength: Infinity })).map((stream) => {
    const nextInteger = (limit: number) => stream.next().value! % limit;
    const nextBoolean = (percent: number) => nextInteger(100) < percent;
    const pick = <T>(items: readonly T[]) => items[nextInteger(items.length)]!;
    const declared: string[] = [];
    const variables: Record<string, unknown>[] = [{}, {}];
    const fragments: { name: string; type: GraphQLCompositeType; text: string }[] = [];
    let aliases = 0;

    const generateValue = (type: string, field: string): unknown => {
      if (type.startsWith('Boolean')) return nextBoolean(50);
      if (type === 'Int') return nextInteger(5);
      if (type === 'String') return pick(['to', '"', '{x}']);
      if (type === 'Filter')
        return pick([{}, { minScore: 0 }, { minScore: 3 }, { authorId: 2, minScore: 1 }]);
      const ids = field === 'author' ? [1, 2, 4] : field === 'node' ? [1, 2, 11, 12] : [11, 12, 13, 15];
      return nextBoolean(50) ? pick(ids) : String(pick(ids));
    };
    const printLiteral = (value: unknown) => JSON.stringify(value).replace(/"(minScore|authorId)":/g, '$1:');
    const generateInput = (type: string, field: string) => {
      if (nextBoolean(60)) return printLiteral(generateValue(type, field));
      const name = `v${declared.length}`;
      const fallback = nextBoolean(30) ? ` = ${printLiteral(generateValue(type, field))}` : '';
      declared.push(`$${name}: ${type}${fallback}`);
      const optional = fallback !== '' || !type.endsWith('!');
      for (const values of variables)
        if (!optional || nextBoolean(70)) values[name] = generateValue(type, field);
      return `$${name}`;
    };
    const generateCondition = () =>
      nextBoolean(12) ? ` @${pick(['skip', 'include'])}(if: ${generateInput('Boolean!', '')})` : '';
    const generateArguments = (args: readonly GraphQLArgument[], field: string) =>
      args
        .filter((arg) => String(arg.type).endsWith('!') || nextBoolean(50))
        .map((arg) => `${arg.name}: ${generateInput(String(arg.type), field)}`)
        .join(', ');

    function generateField(type: GraphQLCompositeType, depth: number): string {
      if (isUnionType(type) || nextBoolean(5)) return '__typename';
      const fields = Object.values(type.getFields()).filter(({ name }) => isSelectable(name, depth));
      const chosen = pick(
        fields.filter((each) => depth < MAX_DEPTH || !isCompositeType(getNamedType(each.type))),
      );
      const args = generateArguments(chosen.args, chosen.name);
      // Fields that share a response key must agree, so one with arguments always gets its own.
      const alias = args || nextBoolean(15) ? `a${aliases++}: ` : '';
      const inner = getNamedType(chosen.type);
      const selections = isCompositeType(inner) ? generateSelectionSet(inner, depth + 1) : '';
      return `${alias}${chosen.name}${args && `(${args})`}${generateCondition()} ${selections}`;
    }

    function generateSelection(type: GraphQLCompositeType, depth: number): string {
      if (!nextBoolean(isAbstractType(type) ? 70 : 12)) return generateField(type, depth);
      const on = isAbstractType(type) ? pick(schema.getPossibleTypes(type)) : type;
      if (nextBoolean(50))
        return `... on ${on.name}${generateCondition()} ${generateSelectionSet(on, depth)}`;
      let fragment = nextBoolean(40) ? fragments.find((each) => each.type === on) : undefined;
      if (!fragment) {
        const text = generateSelectionSet(on, depth);
        fragments.push((fragment = { name: `F${fragments.length}`, type: on, text }));
      }
      return `...${fragment.name}${generateCondition()}`;
    }

    function generateSelectionSet(type: GraphQLCompositeType, depth: number): string {
      const length = 1 + nextInteger(depth === 0 ? 2 : 4);
      return `{ ${Array.from({ length }, () => generateSelection(type, depth)).join(' ')} }`;
    }

    const body = generateSelectionSet(schema.getQueryType()!, 0);
    const definitions = fragments.map(({ name, type, text }) => `fragment ${name} on ${type.name} ${text}`);
    const head = declared.length > 0 ? `query (${declared.join(', ')}) ` : '';
    return { text: [head + body, ...definitions].join('\n'), variables };
  });
}

const post = fc.integer({ min: 11, max: 15 });
const author = fc.integer({ min: 1, max: 4 });
const score = fc.nat(9);

/** None selects an id: what a mutation invalidates must not depend on that. */
export const mutations: fc.Arbitrary<string> = fc
  .oneof(
    fc
      .tuple(post, author, score)
      .map(([id, by, n]) => `savePost(id: ${id}, authorId: ${by}, score: ${n}) { __typename }`),
    post.map((id) => `deletePost(id: "${id}")`),
    fc.tuple(post, score).map(([id, n]) => `rescoreAndFail(id: ${id}, score: ${n}) { score }`),
    fc.tuple(author, score).map(([id, n]) => `rename(id: ${id}, name: "Name ${n}") { name }`),
    post.map((id) => `like(id: ${id})`),
    fc.constant('reverseScores'),
    fc.tuple(post, author).map(([id, to]) => `posts { move(id: ${id}, authorId: ${to}) { score } }`),
    post.map((id) => `posts { remove(id: ${id}) { __typename } }`),
  )
  .map((field) => `mutation { ${field} }`);
