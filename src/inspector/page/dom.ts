type ElementChild = Node | string | false | undefined;
type ElementAttributes = Readonly<Record<string, string | number | boolean | undefined>>;

/** Creates an element. A string in `children` is always text, never markup. */
export function createHtml<Name extends keyof HTMLElementTagNameMap>(
  name: Name,
  attributes: ElementAttributes = {},
  ...children: ElementChild[]
): HTMLElementTagNameMap[Name] {
  return populateElement(document.createElement(name), attributes, children);
}

export function createSvg(
  name: string,
  attributes: ElementAttributes,
  ...children: ElementChild[]
): SVGElement {
  return populateElement(document.createElementNS('http://www.w3.org/2000/svg', name), attributes, children);
}

/** Renders a library message, with text in backticks formatted as code. */
export function renderMessage(text: string): HTMLElement {
  return createHtml(
    'span',
    {},
    ...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? createHtml('code', {}, part) : part)),
  );
}

export function getElement<E extends HTMLElement = HTMLElement>(id: string): E {
  return document.getElementById(id) as E;
}

/** Replaces the children only if they differ, which preserves a text selection and avoids screen reader repeats. */
export function updateChildren(parent: Element, ...children: ElementChild[]): void {
  const next = populateElement(parent.cloneNode() as Element, {}, children);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

export function onSubmit(form: HTMLElement, submit: () => Promise<void>): void {
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    void submit();
  });
}

function populateElement<E extends Element>(
  element: E,
  attributes: ElementAttributes,
  children: readonly ElementChild[],
): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}
