-- Two systems' customers, all made up. See docs/tutorials/postgresql.md.
create table crm (
    id int primary key,
    name text,
    born date,
    address jsonb,
    status text default 'active'
);
create table billing (
    id int primary key,
    name text,
    born date,
    city text,
    balance numeric(9, 2)
);
-- Otherwise an update leaves out the large values that it does not change.
alter table crm replica identity full;
alter table billing replica identity full;

insert into crm values
    (1, 'Ada Example', '1984-03-12', '{"city": "Oslo"}', default),
    (2, 'Ben Sample', null, '{"city": "Bergen"}', null),
    (3, 'Cy Specimen', '1969-07-20', null, 'paused');
insert into billing values
    (1, 'A. Example', null, 'Oslo', 120.50),
    (2, 'B. Sample', '1991-11-02', 'Bergen', 0),
    (3, 'C. Specimen', '1969-07-20', 'Hamar', -7.25);
