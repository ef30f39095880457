import { createHtml } from './dom.ts';
import { formatCount, formatDuration } from './format.ts';
import { findOutcomeSource } from './nodes.ts';
import type { ResponseNode } from './nodes.ts';
import { renderBadge, renderBadges } from './outcomes.ts';

/** Children rendered per page. Focusing the last one renders the next page. */
const PAGE_SIZE = 100;

/** The response as a WAI-ARIA tree. The expanded and selected nodes persist across runs. */
export class ResponseTree {
  readonly #element: HTMLElement;
  readonly #onSelect: (node: ResponseNode) => void;
  /** The user's overrides of the defaults, by node path. */
  readonly #opened = new Map<string, boolean>();
  readonly #limits = new Map<string, number>();
  #root: ResponseNode | undefined;
  #rows = new Map<ResponseNode, HTMLElement>();
  #selected: ResponseNode | undefined;

  constructor(element: HTMLElement, onSelect: (node: ResponseNode) => void) {
    this.#element = element;
    this.#onSelect = onSelect;
    element.addEventListener('keydown', (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const target = this.#selected && this.#handleKey(event.key, this.#selected);
      if (!target) return;
      event.preventDefault();
      this.#focus(target);
    });
  }

  show(root: ResponseNode): void {
    const focused = this.#element.contains(document.activeElement);
    this.#root = root;
    this.#draw();
    this.#element.hidden = root.children.length === 0;
    const selectedKey = this.#selected && getNodeKey(this.#selected);
    const node =
      [...this.#rows.keys()].find((candidate) => getNodeKey(candidate) === selectedKey) ?? root.children[0];
    if (node && focused) this.#focus(node);
    else if (node) this.#select(node);
  }

  /** Handles `key`, and returns the node to focus, or undefined if `key` has no binding. */
  #handleKey(key: string, node: ResponseNode): ResponseNode | undefined {
    const visible = [...this.#rows.keys()];
    const index = visible.indexOf(node);
    switch (key) {
      case 'ArrowDown':
        return visible[index + 1] ?? node;
      case 'ArrowUp':
        return visible[index - 1] ?? node;
      case 'Home':
        return visible[0];
      case 'End':
        return visible.at(-1);
      case 'ArrowRight':
        return this.#isOpen(node) ? node.children[0] : this.#toggle(node);
      case 'ArrowLeft':
        if (this.#isOpen(node)) return this.#toggle(node);
        return node.parent === this.#root ? node : node.parent;
      case 'Enter':
      case ' ':
        return this.#toggle(node);
      default:
        return undefined;
    }
  }

  /** By default, only the first item of a list is expanded. */
  #isOpen(node: ResponseNode): boolean {
    const key = node.path.at(-1);
    return (
      node.children.length > 0 &&
      (this.#opened.get(getNodeKey(node)) ?? (typeof key === 'string' || key === 0))
    );
  }

  #toggle(node: ResponseNode): ResponseNode {
    this.#opened.set(getNodeKey(node), !this.#isOpen(node));
    this.#draw();
    return node;
  }

  #getChildLimit(node: ResponseNode): number {
    return this.#limits.get(getNodeKey(node)) ?? PAGE_SIZE;
  }

  #focus(node: ResponseNode): void {
    if (this.#countHiddenSiblings(node) > 0) {
      this.#limits.set(getNodeKey(node.parent!), this.#getChildLimit(node.parent!) + PAGE_SIZE);
      this.#draw();
    }
    this.#select(node);
    this.#rows.get(node)!.focus();
  }

  #countHiddenSiblings(node: ResponseNode): number {
    const { children } = node.parent!;
    const limit = this.#getChildLimit(node.parent!);
    return children[limit - 1] === node ? children.length - limit : 0;
  }

  #select(node: ResponseNode): void {
    this.#selected = node;
    for (const [candidate, row] of this.#rows) {
      row.tabIndex = candidate === node ? 0 : -1;
      row.ariaSelected = String(candidate === node);
    }
    this.#onSelect(node);
  }

  #draw(): void {
    this.#rows = new Map();
    const fragment = new DocumentFragment();
    const visit = (parent: ResponseNode): void => {
      parent.children.slice(0, this.#getChildLimit(parent)).forEach((node, index) => {
        this.#rows.set(node, fragment.appendChild(this.#renderRow(node, index)));
        if (this.#isOpen(node)) visit(node);
      });
    };
    visit(this.#root!);
    this.#element.replaceChildren(fragment);
  }

  #renderRow(node: ResponseNode, index: number): HTMLElement {
    const open = this.#isOpen(node);
    const [field] = node.fields;
    const hiddenCount = this.#countHiddenSiblings(node);
    const row = createHtml(
      'div',
      {
        role: 'treeitem',
        'aria-level': node.path.length,
        'aria-posinset': index + 1,
        'aria-setsize': node.parent!.children.length,
        'aria-expanded': node.children.length > 0 ? open : undefined,
        'data-outcome': findOutcomeSource(node)?.fields[0]!.outcome,
      },
      createHtml('span', { class: 'expander' }),
      createHtml('span', { class: 'key' }, String(node.path.at(-1))),
      createHtml(
        'span',
        { class: node.children.length > 0 ? 'value folded' : 'value' },
        formatPreview(node, open),
      ),
      hiddenCount > 0 && createHtml('span', { class: 'more' }, `${hiddenCount} more`),
      !open && createHtml('span', { class: 'inside' }, ...renderBadges(node.descendantOutcomes)),
      field?.age !== undefined &&
        field.age > 0 &&
        createHtml('span', { class: 'age' }, `${formatDuration(field.age)} old`),
      field && renderBadge(field.outcome),
    );
    row.style.setProperty('--depth', String(node.path.length - 1));
    row.addEventListener('click', ({ target }) => {
      const toggles = node === this.#selected || target === row.firstChild;
      this.#focus(toggles ? this.#toggle(node) : node);
    });
    return row;
  }
}

function getNodeKey(node: ResponseNode): string {
  return node.path.join();
}

function formatPreview({ value, children }: ResponseNode, open: boolean): string {
  if (children.length === 0) return JSON.stringify(value);
  if (Array.isArray(value)) return formatCount(children.length, 'item');
  const leaves = open ? [] : children.filter((child) => child.children.length === 0);
  return leaves.map((leaf) => JSON.stringify(leaf.value)).join(', ');
}
