-- Creates the schema of the webhooks store, or brings it up to date. It may be run again, and by several at once.
-- A later version only adds to an earlier one, so that the release before it can keep running.
DO $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('webhooks_store'));

    -- CREATE SCHEMA IF NOT EXISTS would need a right on the database even where the schema exists.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'webhooks_store') THEN
        CREATE SCHEMA webhooks_store;
    END IF;
    CREATE TABLE IF NOT EXISTS webhooks_store.migrations (
        version integer PRIMARY KEY,
        applied timestamptz NOT NULL DEFAULT now()
    );

    IF NOT EXISTS (SELECT FROM webhooks_store.migrations WHERE version = 1) THEN
        -- A row is a claim while it has a lease, and then the record of a success. The record can take the claim's
        -- place without a new index entry, because its page has room for it and no index holds a column that changes.
        CREATE TABLE webhooks_store.records (
            id         uuid PRIMARY KEY, -- a hash of the namespace and the event's key
            expires    timestamptz NOT NULL,
            lease      bigint, -- 0 once it is released
            digest     bigint,
            follow_ups bytea -- JSON
        ) WITH (fillfactor = 50);

        CREATE TABLE webhooks_store.notes (
            id      uuid PRIMARY KEY,
            expires timestamptz NOT NULL,
            value   bytea
        );

        CREATE FUNCTION webhooks_store.lease_lost() RETURNS bigint LANGUAGE plpgsql AS $raise$
        BEGIN
            RAISE 'this replica has lost its lease on the event' USING ERRCODE = 'WH001';
        END $raise$;

        INSERT INTO webhooks_store.migrations VALUES (1);
    END IF;
END $$;
