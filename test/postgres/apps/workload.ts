export interface Operation {
  query: string;
  variables?: Record<string, unknown>;
  user?: number;
}

const BOOK = 'id title price reviewCount';

/** Seeded reads and writes for the bookshop. Popularity follows Zipf's law, for books that are read and written alike. */
export class Workload {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  /** From 0 to 1: a Lehmer generator. */
  random() {
    this.#state = (this.#state * 48_271) % 0x7fffffff;
    return this.#state / 0x7fffffff;
  }

  /** From 1 to `n`, the low numbers most often. */
  pickZipf(n: number) {
    return Math.floor((n + 1) ** this.random());
  }

  pickUniform(n: number) {
    return 1 + Math.floor(this.random() * n);
  }

  createRead(): Operation {
    return this.#pickWeighted([
      [
        30,
        () => ({
          query: `query ($id: Int!) { book(id: $id) { ${BOOK} genre { name } publisher { name } authors { name } reviews { stars text member { name } } } }`,
          variables: { id: this.pickZipf(200) },
        }),
      ],
      [
        8,
        () => ({
          query: `query ($slug: String!) { bookBySlug(slug: $slug) { ${BOOK} publisher { name } } }`,
          variables: { slug: `book-${this.pickZipf(200)}` },
        }),
      ],
      [
        15,
        () => ({
          query: `query ($genre: Int!) { books(genreId: $genre, first: 10) { ${BOOK} authors { name } } }`,
          variables: { genre: this.pickZipf(12) },
        }),
      ],
      [
        5,
        () => ({
          query: `query ($text: String!) { search(text: $text) { ${BOOK} } }`,
          variables: { text: `book ${this.pickZipf(20)}` },
        }),
      ],
      [
        10,
        () => ({
          query: 'query ($id: Int!) { author(id: $id) { name books { title genre { name } } } }',
          variables: { id: this.pickZipf(60) },
        }),
      ],
      [
        5,
        () => ({
          query: 'query ($id: Int!) { publisher(id: $id) { name books { title price } } }',
          variables: { id: this.pickZipf(10) },
        }),
      ],
      [12, () => ({ query: '{ genres { id name } latestReviews { id stars text member { name } } }' })],
      [
        6,
        () => ({
          query: 'query ($id: Int!) { member(id: $id) { name email wishes { title } } }',
          variables: { id: this.pickZipf(40) },
          user: this.pickZipf(40),
        }),
      ],
      [
        7,
        () => ({
          query: '{ me { name email orders { id lines { price book { title } } } } }',
          user: this.pickZipf(40),
        }),
      ],
      [2, () => ({ query: '{ revenue }', user: this.pickUniform(2) })],
    ]);
  }

  createMutation(): Operation {
    const book = this.pickZipf(200);
    const toMutation = (field: string): Operation => ({
      query: `mutation { ${field} }`,
      user: this.pickZipf(40),
    });
    return this.#pickWeighted([
      [25, () => toMutation(`setPrice(id: ${book}, price: ${this.pickUniform(3000)}) { id price }`)],
      [5, () => toMutation(`moveBook(id: ${book}, genreId: ${this.pickUniform(12)}) { id }`)],
      [2, () => toMutation(`deleteBook(id: ${100 + this.pickUniform(100)})`)],
      [
        5,
        () =>
          toMutation(
            `renameAuthor(id: ${this.pickZipf(60)}, name: "Author ${this.pickUniform(1e6)}") { name }`,
          ),
      ],
      [
        25,
        () =>
          toMutation(
            `addReview(bookId: ${book}, stars: ${this.pickUniform(5)}, text: "Note ${this.pickUniform(1e6)}") { id }`,
          ),
      ],
      [8, () => toMutation(`deleteReview(id: ${this.pickUniform(600)})`)],
      [15, () => toMutation(`wish(bookId: ${book})`)],
      [15, () => toMutation(`order(bookId: ${book})`)],
    ]);
  }

  /** A write that a job, or someone at a prompt, might make. */
  createSqlWrite(): string {
    return this.#pickWeighted([
      [4, () => `update books set title = 'Book ${this.pickUniform(1e6)}' where id = ${this.pickZipf(200)}`],
      [1, () => `update books set price = price + 1 where publisher_id = ${this.pickUniform(10)}`],
      [
        1,
        () =>
          `update publishers set name = 'Publisher ${this.pickUniform(1e6)}' where id = ${this.pickZipf(10)}`,
      ],
      [
        1,
        () =>
          `insert into credits select id, ${this.pickZipf(60)} from books where id = ${this.pickZipf(200)} on conflict do nothing`,
      ],
      [1, () => `delete from wishes where member_id = ${this.pickZipf(40)}`],
      [1, () => `delete from orders where id = ${this.pickUniform(80)}`],
    ]);
  }

  #pickWeighted<T>(choices: [weight: number, make: () => T][]): T {
    let remainingWeight = this.random() * choices.reduce((sum, [weight]) => sum + weight, 0);
    return choices.find(([weight]) => (remainingWeight -= weight) < 0)![1]();
  }
}
