import { Trash } from "lucide-react";
import { useState } from "react";
import { mayRemove, type Signed } from "../../rules.js";
import { Confirm } from "../controls/dialog";
import { IconButton } from "../controls/icon-button";
import { attempt } from "../controls/toast";
import { useProject } from "../project/context";

/** Deletes a comment or a file. It asks first only if that cannot be undone. */
export function Remove({ cell, item, name }: { cell: string; item: Signed; name: string }) {
  const { me, actions } = useProject();
  const [isAsking, setAsking] = useState(false);
  if (!mayRemove(me, item)) return null;
  const remove = () => attempt(() => actions.replace(`Deleted ${name}`, cell, undefined));
  const ask = () => setAsking(true);
  return (
    <>
      <IconButton
        icon={Trash}
        label={`Delete ${name}`}
        onClick={item.author === me.id ? remove : ask}
      />
      {isAsking && (
        <Confirm
          title={`Delete ${name}?`}
          action="Delete"
          onConfirm={remove}
          onClose={() => setAsking(false)}
        >
          It is someone else's, so you cannot bring it back.
        </Confirm>
      )}
    </>
  );
}
