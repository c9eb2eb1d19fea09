// Everything that azburst needs in one region of Azure. Nothing in it has a public address.
targetScope = 'subscription'

@description('The region, as in azburst.yaml.')
param location string = deployment().location

param groupName string = 'azburst'

@description('The key `cluster` of azburst.yaml, which is ClusterName in slurm.conf. The timer deletes only the machines of this cluster.')
@minLength(1)
param cluster string

@description('The object id of the service principal or managed identity that burstd signs in as.')
param principalId string

@description('The object id of the user, group or application that runs `burstd image`. By default it is whoever deploys this. It must not be the one that burstd signs in as.')
param imagePrincipalId string = ''

@description('The address ranges of the controller and the login nodes, as Azure sees them over the VPN.')
@minLength(1)
param sitePrefixes string[]

@description('A range of /20 or larger that neither the site nor the hub uses.')
param addressSpace string = '10.200.0.0/20'

@description('The id of the virtual network that has the VPN gateway. Without one, peer the new network yourself.')
param hubNetworkId string = ''

@description('Name servers that know the controller. Without them, use addresses in azburst.yaml.')
param dnsServers string[] = []

@description('A proxy through which the file server and `burstd image` get packages, such as http://proxy.example.org:3128.')
param packageProxy string = ''

@description('Or the id of a NAT gateway, for the subnet of those two alone.')
param natGatewayId string = ''

@description('The ssh public key of the admin of the file server.')
param adminKey string

param fileServerSize string = 'Standard_D4s_v5'

@description('The disk that holds the homes and the shared folders.')
@minValue(32)
param diskGigabytes int = 512

@description('False for a further region, which gets a replica of the first image. A subscription can have only one gallery of a name.')
param makeGallery bool = true

@description('The timer deletes the machines that a dead controller leaves behind. False for a further region, whose machines are in the first group.')
param makeTimer bool = true

@description('The publisher, product and name of the plan, if the image is made from a Marketplace one that has a plan.')
param imagePlan { publisher: string, product: string, name: string }?

@description('In the currency of the subscription. Azure mails when it is passed, and stops nothing. With 0 there is no budget, as sponsored and student subscriptions require.')
@minValue(0)
param monthlyBudget int = 0

@description('A budget needs at least one.')
param budgetEmails string[] = []

@description('Azure refuses to change this, so give the first one again when you deploy in a later month.')
param budgetStart string = utcNow('yyyy-MM-01')

// `burstd check` and `burstd image` read the same list.
var actions = loadJsonContent('actions.json')

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: groupName
  location: location
}

resource operator 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid(group.id, 'operator')
  properties: {
    roleName: 'azburst operator ${uniqueString(group.id)}'
    description: 'Creates and deletes VMs with their NICs and disks.'
    type: 'CustomRole'
    assignableScopes: [subscription().id]
    permissions: [{ actions: concat(actions.group, actions.network, actions.identity, actions.image) }]
  }
}

resource reader 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid(group.id, 'reader')
  properties: {
    roleName: 'azburst reader ${uniqueString(group.id)}'
    description: 'Reads sizes, quotas and the progress of operations, which belong to no resource group.'
    type: 'CustomRole'
    assignableScopes: [subscription().id]
    permissions: [{ actions: actions.subscription }]
  }
}

resource reading 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(reader.id, principalId)
  properties: {
    roleDefinitionId: reader.id
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

module whoDeploys 'deployer.json' = {
  name: '${groupName}-deployer'
}

// Whoever can make the image decides what runs as root on every machine, so burstd's principal never gets this.
var imageMaker = empty(imagePrincipalId) ? whoDeploys.outputs.objectId : imagePrincipalId
var builderId = makeGallery && toLower(imageMaker) != toLower(principalId) ? imageMaker : ''

resource builder 'Microsoft.Authorization/roleDefinitions@2022-04-01' = if (makeGallery) {
  name: guid(group.id, 'builder')
  properties: {
    roleName: 'azburst image builder ${uniqueString(group.id)}'
    description: 'Makes a VM, captures it as a version of an image, and deletes it.'
    type: 'CustomRole'
    assignableScopes: [subscription().id]
    permissions: [{ actions: concat(actions.builder, actions.network, actions.image) }]
  }
}

module builderReading 'builder-role.bicep' = if (makeGallery) {
  name: '${groupName}-builder-role'
  params: {
    principalId: builderId
    roleId: reader.id
  }
}

module machines 'machines.bicep' = {
  name: 'azburst-machines'
  scope: group
  params: {
    location: location
    principalId: principalId
    roleId: operator.id
    builderId: builderId
    builderRoleId: builder.id
    makeGallery: makeGallery
    imagePlan: imagePlan
    packageProxy: packageProxy
  }
}

resource deleter 'Microsoft.Authorization/roleDefinitions@2022-04-01' = if (makeTimer) {
  name: guid(group.id, 'timer')
  properties: {
    roleName: 'azburst timer ${uniqueString(group.id)}'
    description: 'Reads and deletes VMs.'
    type: 'CustomRole'
    assignableScopes: [subscription().id]
    permissions: [{ actions: actions.timer }]
  }
}

module timer 'timer.bicep' = if (makeTimer) {
  name: 'azburst-timer'
  scope: group
  params: {
    location: location
    cluster: cluster
    roleId: deleter.id
  }
}

module network 'network.bicep' = {
  name: 'azburst-network'
  scope: group
  params: {
    location: location
    addressSpace: addressSpace
    sitePrefixes: sitePrefixes
    dnsServers: dnsServers
    natGatewayId: natGatewayId
  }
}

var hub = split(empty(hubNetworkId) ? '${group.id}/providers/Microsoft.Network/virtualNetworks/none' : hubNetworkId, '/')

module fromHub 'peering.bicep' = if (!empty(hubNetworkId)) {
  name: 'azburst-from-hub'
  scope: resourceGroup(hub[2], hub[4])
  params: {
    networkName: hub[8]
    peerId: network.outputs.id
    hasGateway: true
  }
}

module toHub 'peering.bicep' = if (!empty(hubNetworkId)) {
  name: 'azburst-to-hub'
  scope: group
  params: {
    networkName: network.outputs.name
    peerId: hubNetworkId
    hasGateway: false
  }
  dependsOn: [fromHub]
}

// A group of its own, so that burstd, which can delete any VM or disk in the other, cannot touch the homes.
resource filesGroup 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: '${groupName}-files'
  location: location
}

module files 'files.bicep' = {
  name: 'azburst-files'
  scope: filesGroup
  params: {
    location: location
    subnetId: network.outputs.serversSubnet
    address: network.outputs.fileServerAddress
    machinesPrefix: network.outputs.machinesPrefix
    size: fileServerSize
    diskGigabytes: diskGigabytes
    adminKey: adminKey
    packageProxy: packageProxy
  }
  dependsOn: [toHub]
}

resource budget 'Microsoft.Consumption/budgets@2023-05-01' = if (monthlyBudget > 0) {
  name: groupName
  properties: {
    category: 'Cost'
    amount: monthlyBudget
    timeGrain: 'Monthly'
    timePeriod: { startDate: budgetStart }
    filter: {
      dimensions: { name: 'ResourceGroupName', operator: 'In', values: [group.name, filesGroup.name] }
    }
    notifications: toObject(['Actual', 'Forecasted'], kind => kind, kind => {
      enabled: true
      operator: 'GreaterThan'
      thresholdType: kind
      threshold: kind == 'Actual' ? 80 : 100
      contactEmails: budgetEmails
    })
  }
}

@description('For regions.REGION.subnet.')
output subnet string = network.outputs.machinesSubnet

@description('For regions.REGION.image, once it has a version. Empty without a gallery.')
output image string = machines.outputs.image

@description('For regions.REGION.home.server.')
output fileServer string = network.outputs.fileServerAddress

@description('Where `burstd image` makes the VM that becomes the image.')
output serversSubnet string = network.outputs.serversSubnet

@description('For cluster.')
output cluster string = cluster

@description('The name of the region, under regions.')
output location string = location

@description('For azure.subscription.')
output subscription string = subscription().subscriptionId

@description('For azure.credential.tenant.')
output tenant string = subscription().tenantId

@description('For azure.resource_group.')
output resourceGroup string = group.name
