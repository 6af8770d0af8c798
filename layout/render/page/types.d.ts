// The page's types, for tools/check-page. `Data` is what data.py writes.

/** An index into the files, and a line's number. */
type Place = [file: number, line: number];
type Span = [block: number, offset: number, nbytes: number];
/** Rows that a step's words are about, by their first bits. With none, it is the whole block. */
type Named = [block: number, bits: number[]];
/** A value's brief text, and then its exact one if that differs. */
type CellText = string[];

interface Data {
  files: SourceFile[];
  copies: Copy[];
  notes: string[];
  repeats: [first: number, last: number, text: string][];
  /** The step that explains the error with which the script ended. */
  cause: number | null;
  bytesFirst: boolean;
  realAddresses: boolean;
  /** The bytes of memory that is unwritten, and of memory that is freed. */
  fresh: number;
  freed: number;
  steps: PackedStep[];
  blocks: Record<string, Omit<Block, "number" | "versions">>;
  // Tables, which the packed values refer to by index.
  texts: string[];
  wordings: number[][];
  fields: [bit: number, width: number, path: string, doc: string, role: string, kind: string][];
  rows: [field: number, state: number, value: number, target: number | null][];
  shapes: PackedShape[];
  values: CellText[][];
}

type PackedStep = [
  file: number,
  line: number,
  scene: number,
  wording: number,
  about: number[],
  isLast: number,
  standsAlone: number,
  needsBytes: number,
  blocks: PackedBlock[],
  tensors: PackedTensor[],
  rare: Rare,
];
/** A block that has been freed has only its number. `toggled` are the rows that come or go. */
type PackedBlock = [number: number, patches?: [offset: number, hex: string][], toggled?: number[]];
type PackedTensor = [
  key: number,
  texts: number[],
  block: number,
  storage: number | null,
  shape: number,
  version: number | null,
  values: number | null,
  stored: number | null,
  memory: [number: number, family: number] | null,
  written: number[],
  isCompared: number,
];

/** What few steps have. subjects.py explains the last four. */
interface Rare {
  source?: Span;
  dest?: Span;
  culprit?: Place;
  named?: Named[];
  marked?: string[];
  question?: number;
  leadIn?: number;
}

/** Numbers that may need 64 bits come as digits. data.py explains the fields. */
interface PackedShape {
  sizes: string[];
  sized: boolean;
  strides: string[];
  offset: string;
  nbytes: string;
  drawn: number[] | null;
  start: number[];
  dtype: string;
  itemsize: number;
  lazy: string[];
  about: string[];
  note: string;
}

/** `geometry` is there if the tensor can be drawn. */
interface Shape extends PackedShape {
  geometry?: Geometry;
}

interface Geometry {
  sizes: bigint[];
  strides: bigint[];
  offset: bigint;
}

interface SourceFile {
  name: string;
  lines: [number: number, text: string, deeds: string[]][];
}

interface Copy {
  place: Place;
  operator: string;
  count: number;
  size: string;
  kind: string;
  text: string;
}

interface Step extends Rare {
  index: number;
  place: Place;
  /** The index of the first step of its statement. Printed text belongs to the one before. */
  scene: number;
  /** The index of the last step of its statement. */
  last: number;
  repeat?: Repeat;
  /** The numbers of the blocks that it is about, the foremost first. */
  about: number[];
  op: string;
  text: string;
  method: string;
  upstream: string;
  branch: string;
  why: string;
  account: string;
  /** Whether it only has words: a print, or the replay's ending. */
  speaks: boolean;
  standsAlone: boolean;
  needsBytes: boolean;
}

interface Repeat {
  first: number;
  last: number;
  text: string;
}

interface Block {
  number: number;
  kind: string;
  nbytes: number;
  kept: number;
  segment: string;
  address: string;
  variable: string;
  release: string;
  tag: string;
  versions: Version[];
}

/** A block as one step left it. */
interface Version {
  block: Block;
  step: number;
  bytes: Uint8Array;
  rows: Row[];
  freed: boolean;
}

/** A version, with how the step on show bears on it. */
interface Look extends Version {
  number: number;
  old?: Version;
  named: Row[];
  highlights: Set<Row>;
  differs(row: Row): boolean;
  marksAt(offset: number): string[];
  isNew: boolean;
  isNamed: boolean;
  isHighlight: boolean;
  headIsHighlight: boolean;
}

interface Row {
  bit: number;
  width: number;
  start: number;
  stop: number;
  path: string;
  doc: string;
  role: string;
  kind: string;
  state: string;
  value: string;
  target: number | null;
}

/** A named tensor as one step left it. */
interface Tensor {
  step: number;
  name: string;
  label: string;
  /** In a picture, all the names of its TensorImpl. */
  labels?: string[];
  effect: string;
  freed: boolean;
  block: number;
  storage: number | null;
  memory?: number;
  family?: number;
  shape: Shape;
  version: number | null;
  values?: CellText[];
  stored?: CellText[];
  /** Which of `values` that step wrote, where no earlier values can tell. */
  written: number[];
  /** Whether those are known to differ from what they were. */
  isCompared: boolean;
}

/** The step on show, and what its drawing can ask of the player. */
interface View {
  step: Step;
  level: string;
  steps: Step[];
  data: Data;
  memory: Map<number, Version>;
  tensors: Tensor[];
  /** The tensors before the step's statement. */
  earlier: Tensor[];
  releases: Set<string>;
  /** How many families of colours the replay uses. */
  families: number;
  folding: number;
  /** What the reader has opened or closed, by key. */
  opened: Map<string, boolean>;
  /** Whether the step stands for its whole repeat. */
  isFolded: boolean;
  toggle(key: string, open: boolean): void;
  tell(answer?: Answer): void;
  hint(text?: string): void;
  deepen(): void;
  show(index: number): void;
  goTo(place: Place, direction?: number): void;
}

interface Answer {
  lit: Element[];
  text: Children;
}

/** One memory in the picture, with the tensors over it. */
interface Card {
  view: View;
  storages: number[];
  subject?: Tensor;
  /** The tensors that have grids, and the one in whose dtype the storage is drawn. */
  placed: Tensor[];
  lead: Tensor;
  nbytes: bigint;
  values: Map<string, CellText>;
  earlier: Map<string, CellText>;
  written: Map<string, boolean>;
  cells: Cell[];
}

interface Cell {
  node: HTMLElement;
  start: bigint;
  stop: bigint;
  chars: number;
  holders?: () => string;
}

/** Whatever is falsy, apart from 0, is left out. */
type Children = Node | string | number | boolean | null | undefined | Children[];
