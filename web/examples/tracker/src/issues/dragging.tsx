// Drag and drop on the board, with a mouse or with a long press.

import {
  type CollisionDetection,
  DndContext,
  type DragEndEvent,
  DragOverlay,
  MouseSensor,
  pointerWithin,
  TouchSensor,
  useSensor,
  useSensors,
} from "@dnd-kit/core";
import { type ReactNode, useState } from "react";
import type { Issue, Status } from "../../rules.js";
import { CardFace } from "./card";

/** A column, and the issue that a dropped one would stand above. Without one it goes to the end. */
export interface Target {
  status: Status;
  below?: Issue;
}

/** The first card below the pointer in the column that it is over, or else that column. */
const findTarget: CollisionDetection = (scene) => {
  const targetOf = (it: (typeof scene.droppableContainers)[number]) => it.data.current as Target;
  const columns = scene.droppableContainers.filter((it) => !targetOf(it).below);
  const [column] = pointerWithin({ ...scene, droppableContainers: columns });
  const middleOf = (id: string | number) => {
    const { top = -Infinity, height = 0 } = scene.droppableRects.get(id) ?? {};
    return top + height / 2;
  };
  const [card] = scene.droppableContainers
    .filter((it) => targetOf(it).below && targetOf(it).status === column?.id)
    .filter(({ id }) => middleOf(id) > (scene.pointerCoordinates?.y ?? 0))
    .sort((one, other) => middleOf(one.id) - middleOf(other.id));
  return card ? [{ id: card.id }] : column ? [column] : [];
};

const MOUSE = { activationConstraint: { distance: 5 } };
const TOUCH = { activationConstraint: { delay: 250, tolerance: 8 } };

/** The keyboard has its own way to move an issue, and the toast tells of every move. */
const quiet = () => undefined;
const ACCESSIBILITY = {
  announcements: { onDragStart: quiet, onDragOver: quiet, onDragEnd: quiet, onDragCancel: quiet },
  screenReaderInstructions: { draggable: "" },
};

interface Props {
  onDrop(issue: Issue, target: Target): void;
  children(dragged: Issue | undefined): ReactNode;
}

export function Dragging({ onDrop, children }: Props) {
  const [dragged, setDragged] = useState<Issue>();
  const sensors = useSensors(useSensor(MouseSensor, MOUSE), useSensor(TouchSensor, TOUCH));
  const drop = ({ over }: DragEndEvent) => {
    setDragged(undefined);
    if (dragged && over) onDrop(dragged, over.data.current as Target);
  };
  return (
    <DndContext
      sensors={sensors}
      collisionDetection={findTarget}
      accessibility={ACCESSIBILITY}
      onDragStart={({ active }) => setDragged(active.data.current?.issue)}
      onDragCancel={() => setDragged(undefined)}
      onDragEnd={drop}
    >
      {children(dragged)}
      <DragOverlay dropAnimation={null}>
        {dragged && (
          <div className="card lifted">
            <CardFace issue={dragged} />
          </div>
        )}
      </DragOverlay>
    </DndContext>
  );
}
